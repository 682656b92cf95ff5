# What a study's Makefile includes. It plans the study, and includes the rules of that plan.

AECLI ?= aecli
OUT ?= results
quoted = '$(subst ','\'',$(1))'
option = $(if $(2),--$(1) $(call quoted,$(2)))
# The config lies beside the manifest. The shell looks for it, as make splits a path at a space.
CONFIG ?= $(shell toml="$$(dirname -- $(call quoted,$(MANIFEST)))/aecli.toml"; \
	test -f "$$toml" && printf %s "$$toml")

# With -n, -q, -t or -B, make schedules the jobs itself. Otherwise aecli run does.
BY_MAKE := $(strip $(foreach letter,n q t B,$(findstring $(letter),$(firstword -$(MAKEFLAGS)))))
MAKEFLAGS += --no-builtin-rules

CLUSTERING := $(if $(filter-out yes no,$(CLUSTERS)),$(error CLUSTERS must be yes or no),\
	$(patsubst yes,--clusters,$(patsubst no,--no-clusters,$(CLUSTERS))))
# OUT stands unquoted in rules and in commands, where make or the shell would act on these signs.
SIGNS := $$ % ' " ` ; & | < > ( ) * ? [
ifneq ($(strip $(word 2,$(OUT)) $(foreach sign,$(SIGNS),$(findstring $(sign),$(OUT)))),)
$(error OUT may not contain a space or any of $(SIGNS))
endif
PLAN := $(OUT)/plan
ifneq ($(shell $(AECLI) plan -o $(PLAN) --quiet $(call option,config,$(CONFIG)) \
	$(call option,manifest,$(MANIFEST)) $(call option,by,$(BY)) \
	$(if $(filter none,$(STAGES)),--no-hand-stages,$(call option,stages,$(STAGES))) \
	$(call option,target,$(TARGET)) $(call option,task,$(TASK)) \
	$(call option,models,$(MODELS)) $(call option,splits,$(SPLITS)) \
	$(CLUSTERING) && echo planned),planned)
$(error the study could not be planned: see the message above)
endif

all:
include $(PLAN)/rules.mk
.PHONY: $(GOALS) specimen count

N ?= 1
ifneq ($(BY_MAKE),)
$(foreach goal,$(GOALS),$(eval $(goal): $(FILES_$(goal))))
specimen: $(FILES_$(N))
else
# aecli runs the stale jobs of a goal, so that Python starts once and not once for each job.
JOBS = $(patsubst -j%,--jobs=%,$(patsubst -j,-j0,$(lastword $(filter -j%,$(MAKEFLAGS)))))
$(GOALS) specimen:
	@$(AECLI) run $(PLAN) $(if $(filter specimen,$@),$(call quoted,$(N)),$@) $(JOBS)
# Goals run one after another, or each would run the jobs that they share.
ifneq ($(word 2,$(filter $(GOALS) specimen,$(MAKECMDGOALS))),)
.NOTPARALLEL:
endif
endif

count:
	@echo $(SPECIMENS)

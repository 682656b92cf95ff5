# A study from raw files to its reports. Only what is stale is redone, and -j runs jobs side by side.
#
#   make                  everything, as aecli.toml says
#   make BY=rock          the same, comparing the groups of that label
#   make TARGET=stage     the same, learning that label; so with MODELS=svm,mlp, SPLITS=random,
#                         TASK=number, CLUSTERS=yes, and STAGES=none for the load curves' stages
#   make summary          only the study report, its tables and its figures
#   make clusters         only the clusters and their figure
#   make features         stop after extract; make labelled and make events work alike
#   make specimen N=3     the third specimen alone, up to its features and events

AECLI ?= aecli
OUT ?= results
quoted = '$(subst ','\'',$(1))'
# The config lies beside the manifest. The shell looks for it, as make splits a path at a space.
CONFIG ?= $(shell toml="$$(dirname -- $(call quoted,$(MANIFEST)))/aecli.toml"; \
	test -f "$$toml" && printf %s "$$toml")

# Waiting threads sleep, so that jobs side by side do not spin against each other.
export OMP_WAIT_POLICY ?= PASSIVE
MAKEFLAGS += --no-builtin-rules

# Each job reads its arguments from a file in the plan, which changes only when the job is stale.
PLAN := $(if $(word 2,$(OUT)),$(error OUT may not contain a space),$(OUT)/plan)
option = $(if $(2),--$(1) $(call quoted,$(2)))
PLANNED := $(shell $(AECLI) plan -o $(PLAN) $(call option,config,$(CONFIG)) \
	$(call option,manifest,$(MANIFEST)) $(call option,by,$(BY)) \
	$(if $(filter none,$(STAGES)),--no-hand-stages,$(call option,stages,$(STAGES))) \
	$(call option,target,$(TARGET)) $(call option,task,$(TASK)) \
	$(call option,models,$(MODELS)) $(call option,splits,$(SPLITS)) $(if $(CLUSTERS),--clusters))
ifeq ($(PLANNED),)
$(error the study could not be planned: see the message above)
endif

planned = $(patsubst $(1)/%,%,$(filter $(1)/%,$(PLANNED)))
SPECIMENS := $(call planned,specimen)
RUNS := $(call planned,run)
# The folder of the hits that all later steps take.
KEPT := $(OUT)/$(if $(filter step/filter,$(PLANNED)),filtered,labelled)
HITS := $(SPECIMENS:%=$(KEPT)/%.h5)
FEATURES := $(SPECIMENS:%=$(OUT)/features/%.h5)
EVENTS := $(patsubst %,$(OUT)/events/%.h5,$(call planned,located))
EVALUATIONS := $(RUNS:%=$(OUT)/evaluations/%.h5)
SUMMARY := $(OUT)/summary.h5 $(OUT)/study.html $(OUT)/summary.csv
CLUSTERED := $(OUT)/clusters.h5 $(OUT)/clusters.pdf

.PHONY: all summary clusters labelled features events specimen count

# With no command to run here, make -q can tell that the study is up to date.
all: $(SUMMARY) $(if $(filter step/cluster,$(PLANNED)),$(CLUSTERED)) $(if $(RUNS),$(OUT)/report.html)
	$(info The study report is $(abspath $(OUT)/study.html))
	$(if $(RUNS),$(info The report is $(abspath $(OUT)/report.html)))

summary: $(SUMMARY)

clusters: $(CLUSTERED)

labelled: $(HITS)

features: $(FEATURES)

events: $(EVENTS)

NTH := $(word $(or $(N),1),$(SPECIMENS))
specimen: $(filter %/$(NTH).h5,$(FEATURES) $(EVENTS))
	$(if $<,,$(error there is no specimen $(N): the study has $(words $(SPECIMENS))))

count:
	@echo $(words $(SPECIMENS))

# Naming these keeps make from deleting them as intermediate files.
$(sort $(foreach step,acquired hits labelled,$(SPECIMENS:%=$(OUT)/$(step)/%.h5)) $(HITS) \
	$(foreach run,$(RUNS),$(OUT)/selections/$(firstword $(subst -, ,$(run))).h5)):

$(OUT)/acquired/%.h5: $(PLAN)/acquire/%.args
	$(AECLI) acquire @$< -o $@

$(OUT)/hits/%.h5: $(PLAN)/detect-hits.args $(OUT)/acquired/%.h5
	$(AECLI) detect-hits @$^ -o $@

$(OUT)/labelled/%.h5: $(PLAN)/label/%.args $(OUT)/hits/%.h5
	$(AECLI) label @$^ -o $@

$(OUT)/filtered/%.h5: $(PLAN)/filter.args $(OUT)/labelled/%.h5
	$(AECLI) filter @$^ -o $@

$(OUT)/features/%.h5: $(PLAN)/extract.args $(KEPT)/%.h5
	$(AECLI) extract @$^ -o $@

$(OUT)/events/%.h5: $(PLAN)/locate/%.args $(KEPT)/%.h5
	$(AECLI) locate @$^ -o $@

# A rule with a pattern makes all its targets in one run.
%/summary.h5 %/study.html: $(PLAN)/summarize.args $(FEATURES) $(EVENTS)
	$(AECLI) summarize @$^ -o $*/summary.h5 --report $*/study.html --figures $*/figures

$(OUT)/summary.csv: $(OUT)/summary.h5
	$(AECLI) export $< -o $@

$(OUT)/clusters.h5: $(PLAN)/cluster.args $(FEATURES) $(HITS)
	$(AECLI) cluster @$^ -o $@

$(OUT)/clusters.pdf: $(OUT)/clusters.h5
	$(AECLI) plot $< --kind clusters -o $@

$(OUT)/selections/%.h5: $(PLAN)/select.args $(FEATURES)
	$(AECLI) select @$^ --split $* -o $@

# The rules of one run. $(1) is its split, $(2) its model, $(3) its data and $(4) its selection.
define run
$(OUT)/models/$(1)-$(2).h5: $(PLAN)/train-$(2).args $(3) $(4)
	$$(AECLI) train-$(2) @$$< $(3) $(if $(4),--selection $(4)) --split $(1) -o $$@

$(OUT)/evaluations/$(1)-$(2).h5: $(PLAN)/evaluate.args $(OUT)/models/$(1)-$(2).h5
	$$(AECLI) evaluate @$$^ $(3) -o $$@ --report $$(@:.h5=.html)
endef
rules = $(if $(filter reads-hits/$(2),$(PLANNED)),$(call run,$(1),$(2),$(HITS),),$\
	$(call run,$(1),$(2),$(FEATURES),$(OUT)/selections/$(1).h5))
$(foreach each,$(RUNS),$(eval $(call rules,$(word 1,$(subst -, ,$(each))),$(word 2,$(subst -, ,$(each))))))

$(OUT)/report.html: $(PLAN)/report.args $(EVALUATIONS)
	$(AECLI) report @$^ -o $@

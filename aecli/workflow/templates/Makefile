# A study from raw files to a report. Only what is stale is redone, and -j runs jobs side by side.
#
#   make                  everything, as aecli.toml says
#   make TARGET=stage     the same for another label; MODELS=svm,mlp and SPLITS=random work alike
#   make features         stop after extract; make labelled stops after label
#   make specimen N=3     the third specimen alone, up to extract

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
	$(call option,manifest,$(MANIFEST)) $(call option,stages,$(STAGES)) \
	$(call option,target,$(TARGET)) $(call option,models,$(MODELS)) $(call option,splits,$(SPLITS)))
ifeq ($(PLANNED),)
$(error the study could not be planned: see the message above)
endif

SPECIMENS := $(patsubst specimen/%,%,$(filter specimen/%,$(PLANNED)))
RUNS := $(patsubst run/%,%,$(filter run/%,$(PLANNED)))
LABELLED := $(SPECIMENS:%=$(OUT)/labelled/%.h5)
FEATURES := $(SPECIMENS:%=$(OUT)/features/%.h5)
EVALUATIONS := $(RUNS:%=$(OUT)/evaluations/%.h5)

.PHONY: all labelled features specimen count
# Naming these keeps make from deleting them as intermediate files.
KEPT := $(SPECIMENS:%=$(OUT)/acquired/%.h5) $(SPECIMENS:%=$(OUT)/hits/%.h5) $(LABELLED) \
	$(FEATURES) $(RUNS:%=$(OUT)/models/%.h5) \
	$(foreach run,$(RUNS),$(OUT)/selections/$(firstword $(subst -, ,$(run))).h5)

# With no command to run here, make -q can tell that the study is up to date.
all: $(OUT)/report.html
	$(info The report is $(abspath $<))

labelled: $(LABELLED)

features: $(FEATURES)

specimen: $(word $(or $(N),1),$(FEATURES))
	$(if $<,,$(error there is no specimen $(N): the study has $(words $(SPECIMENS))))

count:
	@echo $(words $(SPECIMENS))

$(sort $(KEPT)):

$(OUT)/acquired/%.h5: $(PLAN)/acquire/%.args
	$(AECLI) acquire @$< -o $@

$(OUT)/hits/%.h5: $(PLAN)/detect-hits.args $(OUT)/acquired/%.h5
	$(AECLI) detect-hits @$^ -o $@

$(OUT)/labelled/%.h5: $(PLAN)/label/%.args $(OUT)/hits/%.h5
	$(AECLI) label @$^ -o $@

$(OUT)/features/%.h5: $(PLAN)/extract.args $(OUT)/labelled/%.h5
	$(AECLI) extract @$^ -o $@

# From here on % is the split.
$(OUT)/selections/%.h5: $(PLAN)/select.args $(FEATURES)
	$(AECLI) select @$^ --split $* -o $@

$(OUT)/models/%-svm.h5: $(PLAN)/train-svm.args $(OUT)/selections/%.h5 $(FEATURES)
	$(AECLI) train-svm @$< $(FEATURES) --selection $(word 2,$^) --split $* -o $@

$(OUT)/models/%-mlp.h5: $(PLAN)/train-mlp.args $(OUT)/selections/%.h5 $(FEATURES)
	$(AECLI) train-mlp @$< $(FEATURES) --selection $(word 2,$^) --split $* -o $@

$(OUT)/models/%-cnn.h5: $(PLAN)/train-cnn.args $(LABELLED)
	$(AECLI) train-cnn @$^ --split $* -o $@

$(filter %-cnn.h5,$(EVALUATIONS)): DATA = $(LABELLED)
$(filter-out %-cnn.h5,$(EVALUATIONS)): DATA = $(FEATURES)
$(OUT)/evaluations/%.h5: $(PLAN)/evaluate.args $(OUT)/models/%.h5
	$(AECLI) evaluate @$^ $(DATA) -o $@ --report $(@:.h5=.html)

$(OUT)/report.html: $(PLAN)/report.args $(EVALUATIONS)
	$(AECLI) report @$^ -o $@

module    := github.com/instancekit/instancekit
modules   := . examples/providers examples/e2e
RELEASE   ?= 25631bb
VERSIONS  ?= v0.35.8 v0.36.6 v0.37.2
NODES     ?= 500
SCHEDULES ?= 10000
FUZZTIME  ?= 100000x

.PHONY: test check lint compat released budget compare bench simulate mutate fuzz

# The providers' module is on a newer k8s.io, so the library's tests run there again. The test of the
# walkthrough runs "go mod tidy" without a network, so that is run here first.
test:
	go test -race -short -timeout 30m ./...
	cd examples/providers && go test -timeout 30m $(module)/...
	go mod tidy -diff
	assets=$$(.ci/tool kubernetes) && cd examples/e2e && KUBEBUILDER_ASSETS=$$assets go test -count=1 -parallel 4 -timeout 30m ./...

check:
	for dir in $(modules); do (cd $$dir && go mod tidy -diff && go build ./... && go vet ./...) || exit; done

lint:
	bin=$$(.ci/tool golangci-lint) && for dir in $(modules); do (cd $$dir && $$bin/golangci-lint run) || exit; done
	bin=$$(.ci/tool actionlint) && $$bin/actionlint
	bin=$$(.ci/tool promtool) && $$bin/promtool test rules examples/ccm/deploy/alerts_test.yaml

compat:
	.ci/compat $(VERSIONS)

released:
	.ci/released "$(RELEASE)"

budget:
	go test ./instances -count=1 -run '^TestBudget$$' -v -args -budget
	cd examples/providers && go test ./hetzner ./openstack ./aws -count=1 -run '^TestBudget$$' -v -args -budget

compare:
	cd examples/providers && go test ./aws -run '^$$' -bench Compare -benchtime 1x -timeout 1h -args -nodes $(NODES)

bench:
	go test ./instances ./mapper/nodegroup -run Overhead -bench . -benchmem -v

simulate:
	go test ./instances/internal/simulation -count=1 -timeout 3h -v -args -schedules $(SCHEDULES)

mutate:
	go test -tags mutate ./instances/internal/mutation -count=1 -timeout 1h -v

# FUZZTIME is a count, because at the end of a duration Go may report its own deadline as a failure.
fuzz:
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' . | sed 's|/[^/]*:func||' | while read dir name; do \
		go test $$dir -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) || exit; done

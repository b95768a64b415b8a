.PHONY: test check lint

test:
	go test -race ./...

check:
	go build ./... && go vet ./...

lint:
	bin=$$(.ci/tool golangci-lint) && $$bin/golangci-lint run

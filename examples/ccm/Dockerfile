# From the repository's root: docker build -f examples/ccm/Dockerfile -t example-ccm .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /ccm ./examples/ccm

FROM scratch
COPY --from=build /ccm /ccm
USER 65532:65532
ENTRYPOINT ["/ccm"]

# From the repository's root: docker build -f examples/ccm/Dockerfile -t example-ccm .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /ccm ./examples/ccm

FROM scratch
# A backend needs these to reach its cloud over HTTPS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /ccm /ccm
USER 65532:65532
ENTRYPOINT ["/ccm"]

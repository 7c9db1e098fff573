# docker build --build-arg VERSION=v1.2.3 --tag tokentape .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags="-s -w -X main.releaseVersion=$VERSION" -o tokentape ./cmd/tokentape

# CA roots, a writable /tmp and a home folder; no shell and no C library.
FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /src/tokentape /usr/local/bin/tokentape
COPY LICENSE /usr/share/doc/tokentape/LICENSE
# By number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
WORKDIR /home/nonroot
ENTRYPOINT ["/usr/local/bin/tokentape"]

# From the top of the repository: docker build -f deploy/Dockerfile -t kube-berth:0.2.0 .
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /src
COPY . .
RUN cargo build --release --locked --config .cargo/released.toml

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/berth /berth
USER 65532:65532
EXPOSE 50051 8888 9464
ENTRYPOINT ["/berth"]
# Probes and metrics are reachable from outside. gRPC and the extender are only once you say who may call them.
CMD ["serve", "--ops-addr=[::]:9464"]

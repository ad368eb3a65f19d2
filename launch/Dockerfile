# From the top of the checkout:
#   docker build -f launch/Dockerfile -t holdfast .                  SageMaker, Vertex AI, a TFJob
#   docker build -f launch/Dockerfile -t holdfast-mpi --target mpi . an MPIJob
FROM debian:12-slim AS build
COPY . /holdfast
RUN /holdfast/scripts/package

FROM debian:12-slim AS installed
RUN --mount=from=build,source=/holdfast/build,target=/build \
    apt-get update \
 && apt-get install --yes --no-install-recommends /build/holdfast_*.deb ca-certificates \
 && rm -rf /var/lib/apt/lists/*

FROM installed AS mpi
# The operator mounts one key pair for the job in /root/.ssh, with modes that sshd would refuse. It
# also serves as the host key, so that none is baked into the image.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends openmpi-bin openssh-client openssh-server \
 && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
 && mkdir -p /run/sshd \
 && printf '%s\n' 'HostKey /root/.ssh/id_rsa' 'StrictModes no' 'PasswordAuthentication no' \
      >/etc/ssh/sshd_config.d/mpi.conf \
 && printf '%s\n' 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' \
      >/etc/ssh/ssh_config.d/mpi.conf

FROM installed
# No shell in between, so that SIGTERM arrives. SageMaker adds `train` or `serve`.
ENTRYPOINT ["holdfast"]

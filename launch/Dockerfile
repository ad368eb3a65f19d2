# From the top of the checkout:
#   docker build -f launch/Dockerfile -t holdfast .                  SageMaker, Vertex AI, a TFJob
#   docker build -f launch/Dockerfile -t holdfast-mpi --target mpi . an MPIJob
# Both can use GPUs. `--build-arg DEVICES=cpu` leaves NVIDIA's libraries out.
ARG DEVICES=gpu

FROM debian:12-slim AS build
COPY . /holdfast
RUN /holdfast/scripts/cuda-libraries /cuda && /holdfast/scripts/package

FROM debian:12-slim AS cpu

FROM cpu AS gpu
COPY --from=build /cuda /usr/local/lib
RUN ldconfig
# NVIDIA's container runtime mounts the driver if these ask for it. Google's platforms mount it here.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

FROM ${DEVICES} AS installed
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

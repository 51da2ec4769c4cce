# Builds a GPU image on a machine with no GPU. The final image holds no tfenv and no system Python.
# From the root of the tfenv checkout:
#   docker build -f examples/docker/Dockerfile -t my-app .
#   docker run --gpus all my-app
ARG BASE=debian:12-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3 python3-venv
COPY pyproject.toml README.md LICENSE /src/
COPY tfenv /src/tfenv
RUN python3 -m venv /opt/tfenv && /opt/tfenv/bin/pip install --quiet /src
# Add --tensorflow or --with here, or copy in a lock file and pass --lock.
ARG DEPLOY_FLAGS=""
RUN /opt/tfenv/bin/tfenv deploy /opt/tf-runtime --gpu --slim ${DEPLOY_FLAGS} \
 && /opt/tfenv/bin/tfenv cache clean \
 && ln -s /opt/tf-runtime/runtimes/* /opt/tf-runtime/current

FROM ${BASE}
COPY --from=build /opt/tf-runtime /opt/tf-runtime
COPY examples/docker/app.py /app/
ENV TFENV_TF_DIR=/opt/tf-runtime NVIDIA_DRIVER_CAPABILITIES=compute,utility HOME=/tmp
USER 10001
# A .NET app needs no script: TfEnv.Deployment.Activate(requireGpu: true) is its start-up check.
ENTRYPOINT ["/opt/tf-runtime/current/bin/python", "/app/app.py"]

# One image for the launcher and the workers of all three Flex templates. build.sh builds it.
# The version of apache-beam in uv.lock: the entry point and the library must match.
ARG BEAM
FROM apache/beam_python3.14_sdk:${BEAM} AS beam
# Google names its releases by date; pin one for a build that you must repeat.
# hadolint ignore=DL3007
FROM gcr.io/dataflow-templates-base/python314-template-launcher-base:latest AS launcher

FROM python:3.14-slim
# `dataflow,gpu` for GPU workers.
ARG EXTRAS=dataflow
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
RUN --mount=target=/source,rw /source/templates/install.sh "${EXTRAS}"
COPY templates/dataflow/launch.py /template/launch.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py
# Dataflow mounts the NVIDIA driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENTRYPOINT ["/opt/apache/beam/boot"]

# Build it from the root of a clone: docker build -f docs/examples/Dockerfile .
# The .dockerignore there lets in only what the installation needs.
FROM python:3.12-slim
RUN pip install --no-cache-dir torch==2.14.1
COPY . /src
RUN python -m venv /opt/kernodeck && /opt/kernodeck/bin/pip install --no-cache-dir /src
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65532:65532

# Docker's limit is above kernodeck's own timeout plus 2 s, so a hang is named and not just killed.
HEALTHCHECK --interval=30s --timeout=15s --start-period=30s --retries=3 \
    CMD ["/opt/kernodeck/bin/kernodeck", "health", "--python", "/usr/local/bin/python", "--quick", "--timeout", "10"]
CMD ["/opt/kernodeck/bin/kernodeck", "serve", "--python", "/usr/local/bin/python", "--host", "0.0.0.0"]

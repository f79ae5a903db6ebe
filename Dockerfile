# An image with the callsign command, its Python package and a compiler, to build yours on:
#
#   FROM callsign
#   COPY tasks.py .
FROM debian:12-slim

COPY . /tmp/callsign
# The development packages stay: the libraries come with them, and workers need the compiler.
RUN /tmp/callsign/scripts/install-packages build \
 && apt-get install --yes --no-install-recommends libopenblas0-pthread \
 && python3 -m venv /opt/callsign \
 && /opt/callsign/bin/pip install --no-cache-dir /tmp/callsign \
 && rm -rf /tmp/callsign /var/lib/apt/lists/* \
 && useradd --create-home --uid 1000 worker

ENV PATH=/opt/callsign/bin:$PATH
USER 1000
WORKDIR /home/worker

# From the repository's root: docker build -f deploy/Dockerfile -t oktivo .

FROM python:3.13-slim-trixie AS build
COPY . /source
RUN python -m venv /opt/oktivo \
    && /opt/oktivo/bin/pip install --no-cache-dir --constraint /source/requirements.lock "/source[otel,postgres]"

FROM python:3.13-slim-trixie
# For `oktivo backup`. pg_dump must be at least as new as the server, and Debian 13 has 17.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home oktivo \
    && install --directory --owner oktivo --mode 700 /data
COPY --from=build /opt/oktivo /opt/oktivo
ENV PATH=/opt/oktivo/bin:$PATH OKTIVO_DATA_DIR=/data PYTHONUNBUFFERED=1
USER oktivo
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["oktivo"]
CMD ["serve", "--host", "0.0.0.0"]

FROM python:3.13-slim

# Tesseract reads Cyrillic in images.
RUN apt-get update \
    && apt-get install -y --no-install-recommends tesseract-ocr tesseract-ocr-rus \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[postgres]' \
    && useradd --create-home midrun \
    && install -d -o midrun -m 700 /data /cache

USER midrun
# Mount your project (midrun.toml, tools, knowledge) here.
WORKDIR /project
ENV MIDRUN_DATA_DIR=/data MIDRUN_HTTP__HOST=0.0.0.0 XDG_CACHE_HOME=/cache
VOLUME ["/data", "/cache"]
EXPOSE 8470
ENTRYPOINT ["midrun"]
CMD ["serve"]

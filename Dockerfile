# The app, on a CPU. docs/service.md says how to run it, on a machine of your own or as a Hugging Face Space.
FROM python:3.12-slim-bookworm

# OpenCV, which the OCR uses, needs libgl1 and libglib2.0-0. Tesseract reads the scripts that the OCR does not.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgl1 libglib2.0-0 tesseract-ocr \
        tesseract-ocr-ara tesseract-ocr-ben tesseract-ocr-ell tesseract-ocr-heb tesseract-ocr-hin tesseract-ocr-kor \
        tesseract-ocr-rus tesseract-ocr-tam tesseract-ocr-tha tesseract-ocr-vie \
        tesseract-ocr-script-arab tesseract-ocr-script-cyrl \
    && rm -rf /var/lib/apt/lists/*

# Name the index of PyTorch's CPU builds here for a much smaller image.
ARG TORCH_INDEX
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch torchvision
COPY . /source
RUN pip install --no-cache-dir "/source[app,video]" && rm -rf /source

# A Space runs as user 1000, and mounts its storage at /data.
RUN useradd --create-home --uid 1000 app && install --directory --owner app /data
USER 1000
WORKDIR /data
ENV HOME=/home/app HF_HOME=/data/huggingface MODEL=starter STORE=""

EXPOSE 7860
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:7860/health')"]
CMD ["sh", "-c", "exec hateful-memes app \"$MODEL\" --host 0.0.0.0 ${STORE:+--store \"$STORE\"}"]

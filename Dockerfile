# CPU:  docker build -t jaxirt .
# CUDA: docker build -t jaxirt --build-arg EXTRAS=cuda .    (JAX's wheels carry the CUDA libraries; run with --gpus all)
FROM python:3.15-slim
ARG EXTRAS=""
COPY pyproject.toml README.md LICENSE /src/
COPY jaxirt /src/jaxirt
RUN pip install --no-cache-dir "/src${EXTRAS:+[$EXTRAS]}"
WORKDIR /data
ENTRYPOINT ["jaxirt"]
CMD ["--help"]

# UNTESTED: the project's tests do not run Docker. docs/serving.md has the commands.
# The build context is the output directory of `weak export`.
# The default model needs ONNX Runtime, which has no build for Python 3.15 yet.
FROM python:3.14-slim

ARG PACKAGE
ENV PACKAGE=${PACKAGE}
COPY *.whl /wheels/
RUN pip install --no-cache-dir "$(ls /wheels/*.whl)[serve]"

USER nobody
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
CMD ["sh", "-c", "exec python -m \"$PACKAGE.serve\" --host 0.0.0.0 --port 8000"]

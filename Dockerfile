# docker build -t tailrace .                       edges and writers
# docker build -t tailrace-load --target load .    locust, with the load test

FROM python:3.13-slim AS build
WORKDIR /build
COPY pyproject.toml README.md LICENSE ./
COPY src src
COPY shared shared
COPY edge edge
COPY writer writer
RUN python -m pip wheel --no-cache-dir --no-deps --wheel-dir dist .
RUN python -m venv --without-pip /opt/tailrace
RUN python -m pip --python /opt/tailrace/bin/python install --no-cache-dir dist/*.whl

FROM build AS build-load
RUN python -m pip --python /opt/tailrace/bin/python install --no-cache-dir "$(echo dist/*.whl)[load]"

FROM python:3.13-slim AS runtime
ENV PATH=/opt/tailrace/bin:$PATH
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001

FROM runtime AS load
COPY --from=build-load /opt/tailrace /opt/tailrace
COPY loadtest /opt/load/loadtest
ENTRYPOINT ["locust", "-f", "/opt/load/loadtest/locustfile.py"]

FROM runtime AS tailrace
COPY --from=build /opt/tailrace /opt/tailrace
EXPOSE 8080 8081
ENTRYPOINT ["tailrace"]
CMD ["--help"]

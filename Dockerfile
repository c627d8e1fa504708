FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/loose-ends && /opt/loose-ends/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home loose-ends
COPY --from=build /opt/loose-ends /opt/loose-ends
ENV PATH=/opt/loose-ends/bin:$PATH
USER 10001
EXPOSE 8000
ENTRYPOINT ["loose-ends"]
CMD ["web", "--host", "0.0.0.0", "--workers", "2"]

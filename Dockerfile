FROM python:3.14-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY migrations migrations
COPY models models
RUN python -m venv /opt/loandesk \
 && /opt/loandesk/bin/pip install --no-cache-dir --only-binary :all: --constraint constraints.txt .

FROM python:3.14-slim
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin loandesk \
 && install --directory --owner loandesk --mode 700 /data
COPY --from=build /opt/loandesk /opt/loandesk
ENV PATH=/opt/loandesk/bin:$PATH \
    LOANDESK_DATABASE_URL=sqlite:////data/loandesk.db
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health/ready')"]
ENTRYPOINT ["loandesk"]
CMD ["serve", "--host", "0.0.0.0"]

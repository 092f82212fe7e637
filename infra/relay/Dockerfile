# `belay build --relay` writes this file and the bundle to .belay/relay. Then: docker build .belay/relay
FROM node:24-slim
COPY *.mjs /relay/
USER 1000:1000
ENTRYPOINT ["node", "--max-old-space-size=160", "/relay/index.mjs"]

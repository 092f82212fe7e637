# `belay build --relay` writes this file and the bundle to .belay/relay. Then: docker build .belay/relay
FROM node:24-slim
COPY *.mjs /relay/
USER 1000:1000
# A long list would otherwise grow the young generation, and the process with it, for good.
ENTRYPOINT ["node", "--max-old-space-size=160", "--max-semi-space-size=2", "/relay/index.mjs"]

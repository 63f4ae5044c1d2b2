# From the repository's root: docker build -f deploy/Dockerfile -t binrelay .
FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

# Debian, not Alpine: the directory lock's addon is built for glibc.
FROM node:22-bookworm-slim
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY package.json LICENSE ./
COPY status-page status-page
RUN chmod +x dist/cli/main.js \
 && ln -s /app/dist/cli/main.js /usr/local/bin/binrelay \
 && install -d -o 1000 -g 1000 -m 700 /var/lib/binrelay

ENV NODE_ENV=production
ENV BINRELAY_DATA_DIR=/var/lib/binrelay/data
ENV BINRELAY_LISTEN=0.0.0.0:3307
ENV BINRELAY_ADMIN=0.0.0.0:9307

# The image's "node" user, by number so that Kubernetes can see that it is not root.
USER 1000:1000
VOLUME /var/lib/binrelay
EXPOSE 3307 9307
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:9307/readyz').then((answer) => process.exit(answer.ok ? 0 : 1))"]
ENTRYPOINT ["binrelay"]
CMD ["serve"]

# The commands and the service, on processors. From the repository's root:
#
#   docker build -f templates/Dockerfile -t streetveil .
#   docker run --rm --network none --user "$(id -u)" -v "$PWD/photos:/in:ro" -v "$PWD/results:/results" \
#       streetveil redact /in -o /results/published
#   docker run --rm -p 8000:8000 -e STREETVEIL_TOKEN streetveil
FROM python:3.14-slim
RUN --mount=target=/source,rw /source/templates/install.sh web
RUN useradd --create-home --uid 1000 streetveil
USER 1000
EXPOSE 8000
ENTRYPOINT ["streetveil"]
# It does not start without STREETVEIL_TOKEN, or --open in a command of your own.
CMD ["serve", "--host", "0.0.0.0"]

"""The HTTP service and the review page. They need the extra `web`."""

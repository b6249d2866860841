"""The static files of the web page."""

from importlib.resources import files

MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
# Maps each URL path to its file and media type.
STATIC_FILES = {
    "/" if file.name == "page.html" else f"/{file.name}": (file, MEDIA_TYPES[suffix])
    for file in files(__package__).iterdir()
    if (suffix := file.name.rpartition(".")[2]) in MEDIA_TYPES
}

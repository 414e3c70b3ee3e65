"""One module for each part of the page. A view is a plain function, and runs on a worker thread."""

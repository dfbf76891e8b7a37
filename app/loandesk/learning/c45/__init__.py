"""C4.5 decision trees. This module imports nothing, because the server loads only `options`."""

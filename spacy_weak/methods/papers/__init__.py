"""Published methods, with one module or package per paper."""

"""From a config to objects, and from objects to a folder of results."""

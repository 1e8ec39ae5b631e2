"""The YAML layers of tuned settings, installed as `benchsuite.defaults`."""

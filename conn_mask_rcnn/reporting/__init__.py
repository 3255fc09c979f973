"""Tables, curves and a web page that compare runs or folders of maps."""

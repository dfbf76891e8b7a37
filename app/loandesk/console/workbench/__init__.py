"""The modelling workbench: its form as a training spec, and the view of its preview."""

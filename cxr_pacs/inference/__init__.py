"""Radiograph to assessment: bundle, engines, screen, classifier, heat maps."""

"""From a request to its hits: retrieve, featurize, score, arrange."""

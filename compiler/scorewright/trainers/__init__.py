"""The methods. A trainer's only product is a model; it knows no output format."""

"""An answer of /metrics, as Prometheus' own client library reads it."""

from prometheus_client.parser import text_string_to_metric_families


class Metrics:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text)
                        for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels, of which there must be one."""
        values = [sample.value for sample in self.samples
                  if sample.name == name and labels.items() <= sample.labels.items()]
        assert values, f"there is no {name} with {labels}"
        return sum(values)

    def buckets(self, name):
        """A histogram's counts, by upper bound."""
        return {float(sample.labels["le"]): sample.value for sample in self.samples
                if sample.name == f"{name}_bucket"}

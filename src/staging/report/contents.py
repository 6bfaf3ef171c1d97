"""The sections of a report, in order. Figures and tables are numbered as they come."""

from staging.report import audit, comparison, features, genes, methods, network, people, performance

SECTIONS = tuple(
    module.SECTION for module in (people, performance, comparison, network, genes, features, audit, methods)
)
ITEMS = {item.name: item for section in SECTIONS for item in section.items}

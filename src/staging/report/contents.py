"""The sections of a report, in order. Figures and tables are numbered as they come."""

from staging.report import audit, cohorts, comparison, features, genes, lab, methods, network, people, performance

SECTIONS = tuple(
    module.SECTION
    for module in (people, performance, cohorts, comparison, network, lab, genes, features, audit, methods)
)
ITEMS = {item.name: item for section in SECTIONS for item in section.items}

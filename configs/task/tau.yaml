name: tau

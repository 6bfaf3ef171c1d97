name: som

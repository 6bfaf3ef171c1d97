name: stage

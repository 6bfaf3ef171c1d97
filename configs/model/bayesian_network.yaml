name: bayesian_network

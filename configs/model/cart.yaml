name: cart

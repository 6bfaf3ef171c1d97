_target_: staging.models.cart.Cart

method: sfbs

# A whole visit to a shop, as a recorder would write it: no step says what it depends on.
id: long-journey
target:
  command: [python, app.py]
  isolated: true
steps:
  # Browse
  - {id: open, kind: goto, path: /}
  - {id: look-around, kind: wait, ms: 300}
  - {id: type-sea, kind: fill, selector: "#query", value: sea}
  - {id: search-sea, kind: click, selector: "#search"}
  - {id: type-tides, kind: fill, selector: "#query", value: tides}
  - {id: search-tides, kind: click, selector: "#search"}
  - {id: about-moths, kind: click, selector: "#about-moths"}
  - {id: sample-moths, kind: click, selector: "#sample"}
  - {id: wish-moths, kind: click, selector: "#wish"}
  - {id: close-moths, kind: click, selector: "#close-book"}
  - {id: about-tides, kind: click, selector: "#about-tides"}
  - {id: sample-tides, kind: click, selector: "#sample"}
  - {id: read-sample, kind: wait, ms: 400}
  - {id: close-tides, kind: click, selector: "#close-book"}
  - {id: add-tides, kind: click, selector: "#add-tides"}
  - {id: about-bread, kind: click, selector: "#about-bread"}
  - {id: write-review, kind: fill, selector: "#review", value: Worth the wait}
  - {id: post-review, kind: click, selector: "#post-review"}
  - {id: close-bread, kind: click, selector: "#close-book"}
  - {id: add-knots, kind: click, selector: "#add-knots"}
  # Share the wish list
  - {id: to-wishlist, kind: click, selector: "#to-wishlist"}
  - {id: share, kind: click, selector: "#share"}
  - {id: friend, kind: fill, selector: "#friend", value: sam@example.com}
  - {id: send-list, kind: click, selector: "#send-list"}
  # Read the help
  - {id: to-help, kind: click, selector: "#to-help"}
  - {id: faq-delivery, kind: click, selector: "#faq-delivery"}
  - {id: faq-returns, kind: click, selector: "#faq-returns"}
  - {id: read-help, kind: wait, ms: 300}
  - {id: faq-payment, kind: click, selector: "#faq-payment"}
  # Set up the account
  - {id: to-account, kind: click, selector: "#to-account"}
  - {id: name, kind: fill, selector: "#name", value: Robin Example}
  - {id: phone, kind: fill, selector: "#phone", value: "555 0100"}
  - {id: save-profile, kind: click, selector: "#save-profile"}
  - {id: edit-address, kind: click, selector: "#edit-address"}
  - {id: street, kind: fill, selector: "#street", value: 1 Harbour Road}
  - {id: town, kind: fill, selector: "#town", value: Northwick}
  - {id: postcode, kind: fill, selector: "#postcode", value: NW1 1AA}
  - {id: save-address, kind: click, selector: "#save-address"}
  - {id: newsletter, kind: click, selector: "#newsletter"}
  - {id: one-click, kind: click, selector: "#one-click"}
  - {id: receipts, kind: click, selector: "#receipts"}
  - {id: check-account, kind: wait, ms: 200}
  # Browse again
  - {id: reopen, kind: goto, path: /}
  - {id: type-maps, kind: fill, selector: "#query", value: maps}
  - {id: search-maps, kind: click, selector: "#search"}
  - {id: about-maps, kind: click, selector: "#about-maps"}
  - {id: sample-maps, kind: click, selector: "#sample"}
  - {id: wish-maps, kind: click, selector: "#wish"}
  - {id: close-maps, kind: click, selector: "#close-book"}
  - {id: type-stars, kind: fill, selector: "#query", value: stars}
  - {id: search-stars, kind: click, selector: "#search"}
  - {id: about-stars, kind: click, selector: "#about-stars"}
  - {id: sample-stars, kind: click, selector: "#sample"}
  - {id: read-stars, kind: wait, ms: 300}
  - {id: close-stars, kind: click, selector: "#close-book"}
  - {id: add-stars, kind: click, selector: "#add-stars"}
  - {id: slow, kind: delay, method: POST, urlIncludes: /api/orders, ms: 2000}
  # Ask a question, and correct the address
  - {id: back-to-help, kind: click, selector: "#to-help"}
  - {id: contact, kind: click, selector: "#contact"}
  - {id: subject, kind: fill, selector: "#subject", value: Gift wrap}
  - {id: message, kind: fill, selector: "#message", value: "Is the paper recycled?"}
  - {id: send-message, kind: click, selector: "#send-message"}
  - {id: back-to-account, kind: click, selector: "#to-account"}
  - {id: edit-address-again, kind: click, selector: "#edit-address"}
  - {id: street-again, kind: fill, selector: "#street", value: 11 Harbour Road}
  - {id: postcode-again, kind: fill, selector: "#postcode", value: NW1 1AB}
  - {id: save-address-again, kind: click, selector: "#save-address"}
  - {id: no-newsletter, kind: click, selector: "#newsletter"}
  - {id: check-wishlist, kind: click, selector: "#to-wishlist"}
  # Order
  - {id: to-basket, kind: click, selector: "#to-basket"}
  - {id: voucher, kind: fill, selector: "#voucher", value: SPRING}
  - {id: apply, kind: click, selector: "#apply"}
  - {id: voucher-again, kind: fill, selector: "#voucher", value: SPRING10}
  - {id: apply-again, kind: click, selector: "#apply"}
  - {id: gift, kind: click, selector: "#gift"}
  - {id: gift-for, kind: fill, selector: "#gift-for", value: Sam}
  - {id: gift-card, kind: fill, selector: "#gift-card", value: Happy birthday}
  - {id: save-gift, kind: click, selector: "#save-gift"}
  - {id: delivery, kind: click, selector: "#delivery"}
  - {id: read-delivery, kind: wait, ms: 200}
  - {id: close-delivery, kind: click, selector: "#close-delivery"}
  - {id: buy, kind: click, selector: "#buy"}
  - {id: nothing-happens, kind: wait, ms: 800}
  - {id: buy-again, kind: click, selector: "#buy"}
  # Look for the order
  - {id: to-orders, kind: click, selector: "#to-orders"}
  - {id: look-at-orders, kind: wait, ms: 300}
  - {id: refresh, kind: click, selector: "#refresh"}
  - {id: help-again, kind: click, selector: "#to-help"}
  - {id: faq-returns-again, kind: click, selector: "#faq-returns"}
  - {id: contact-again, kind: click, selector: "#contact"}
  - {id: subject-again, kind: fill, selector: "#subject", value: My order}
  - {id: message-again, kind: fill, selector: "#message", value: "Did it go through?"}
  - {id: send-message-again, kind: click, selector: "#send-message"}
  - {id: back-to-shop, kind: click, selector: "#to-shop"}
  - {id: type-knots, kind: fill, selector: "#query", value: knots}
  - {id: search-knots, kind: click, selector: "#search"}
  - {id: about-knots, kind: click, selector: "#about-knots"}
  - {id: wish-knots, kind: click, selector: "#wish"}
  - {id: close-knots, kind: click, selector: "#close-book"}
  - {id: last-look, kind: click, selector: "#to-orders"}
oracle:
  id: record-count
  request: {method: GET, path: /api/orders}
  match: {field: book, value: tides}
  expect: 1

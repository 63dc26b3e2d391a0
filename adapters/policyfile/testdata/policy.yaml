timezone: Asia/Tokyo
exchange:
  - $1 = ¥125

prices:
  my-model:
    input: $3
    output: 15 USD

guards:
  support:
    limits:
      steps: 8
      cost: $0.30
      wall: 2m
      tokens: 2m
      tools:
        send_email:
          calls: 1
    budgets:
      user_daily:
        per: user
        window: day
        cost: $1
      user_rate:
        per: [user]
        window: rolling 1h
        tokens: 100k
      monthly:
        window: month
        cost: ¥50000
        alert_at: 0.75
        kill_at: 98%
  batch:
    shadow: true
    history: 20000
    limits:
      steps: unlimited
      wall: 1d
    budgets:
      monthly:
        window: month America/New_York
        cost: $1,000

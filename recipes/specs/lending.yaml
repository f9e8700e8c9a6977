# A synthetic population of loan applicants. Every number in it is made up.
#
#     kgml learn --spec lending.yaml --out lending
#     kgml generate --network lending --n 1e4 --out applicants.csv

target: default

columns:
  city: [Northport, Lakeside, Southvale, Milltown]
  age: {cuts: [25, 35, 50, 65], range: [18, 79]}
  employment: [salaried, self-employed, retired, unemployed]
  income: {cuts: [25000, 45000, 70000, 110000], range: [9000, 180000]}
  home: [rent, mortgage, own]
  credit_score: {cuts: [580, 650, 720], range: [450, 850]}
  purpose: [car, home improvement, debt, business]
  amount: {cuts: [5000, 15000, 30000], range: [1000, 50000]}
  default: [no, yes]

# A list of probabilities follows the order of the column's levels or bins.
# In each table, the first row that matches applies; `probabilities` covers all other cases.
tables:
  city:
    probabilities: {Northport: 0.34, Lakeside: 0.22, Southvale: 0.22, Milltown: 0.22}

  age:
    rows:
      - {when: {city: Northport}, then: [0.17, 0.31, 0.29, 0.16, 0.07]}
      - {when: {city: Lakeside}, then: [0.07, 0.16, 0.28, 0.29, 0.20]}
    probabilities: [0.12, 0.23, 0.31, 0.23, 0.11]

  employment:
    rows:
      - {when: {age: 18-24}, then: [0.70, 0.14, 0, 0.16]}
      - {when: {age: 65+}, then: [0.12, 0.10, 0.78, 0]}
      - {when: {age: 50-64}, then: [0.58, 0.25, 0.11, 0.06]}
      - {when: {city: Southvale}, then: [0.60, 0.34, 0, 0.06]}
    probabilities: {salaried: 0.73, self-employed: 0.21, unemployed: 0.06}

  income:
    rows:
      - {when: {employment: unemployed}, then: [0.80, 0.17, 0.03, 0, 0]}
      - {when: {employment: retired}, then: [0.28, 0.43, 0.21, 0.06, 0.02]}
      - {when: {age: 18-24}, then: [0.42, 0.42, 0.13, 0.025, 0.005]}
      - {when: {employment: self-employed}, then: [0.17, 0.24, 0.24, 0.20, 0.15]}
      - {when: {city: [Northport, Lakeside]}, then: [0.05, 0.20, 0.33, 0.28, 0.14]}
    probabilities: [0.12, 0.36, 0.33, 0.15, 0.04]

  home:
    rows:
      - {when: {age: 18-24}, then: {rent: 0.91, mortgage: 0.07, own: 0.02}}
      - {when: {age: 25-49, income: <45000}, then: {rent: 0.70, mortgage: 0.25, own: 0.05}}
      - {when: {age: 25-49}, then: {rent: 0.30, mortgage: 0.61, own: 0.09}}
      - {when: {income: <45000}, then: {rent: 0.35, mortgage: 0.20, own: 0.45}}
    probabilities: {rent: 0.10, mortgage: 0.36, own: 0.54}

  credit_score:
    rows:
      - {when: {age: 18-24}, then: [0.27, 0.40, 0.26, 0.07]}
      - {when: {home: rent, income: <45000}, then: [0.28, 0.33, 0.26, 0.13]}
      - {when: {home: rent}, then: [0.12, 0.26, 0.35, 0.27]}
      - {when: {income: <45000}, then: [0.10, 0.22, 0.35, 0.33]}
    probabilities: [0.04, 0.12, 0.31, 0.53]

  purpose:
    rows:
      - {when: {employment: self-employed}, then: [0.18, 0.10, 0.22, 0.50]}
      - {when: {home: rent}, then: [0.45, 0.03, 0.47, 0.05]}
    probabilities: [0.32, 0.39, 0.25, 0.04]

  amount:
    rows:
      - {when: {purpose: business}, then: [0.08, 0.27, 0.38, 0.27]}
      - {when: {income: <25000}, then: [0.48, 0.36, 0.14, 0.02]}
      - {when: {income: <70000}, then: [0.22, 0.42, 0.28, 0.08]}
    probabilities: [0.08, 0.30, 0.39, 0.23]

  default:
    rows:
      # A credit score says little about a business, so the self-employed are riskier than they look.
      - when: {employment: self-employed, income: <45000, amount: 15000+, credit_score: <580}
        then: {no: 0.18, yes: 0.82}
      - when: {employment: self-employed, income: <45000, amount: 15000+, credit_score: 580-649}
        then: {no: 0.25, yes: 0.75}
      - when: {employment: self-employed, income: <45000, amount: 15000+, credit_score: 650-719}
        then: {no: 0.35, yes: 0.65}
      - when: {employment: self-employed, income: <45000, amount: 15000+, credit_score: 720+}
        then: {no: 0.48, yes: 0.52}
      - when: {employment: self-employed, credit_score: <580}
        then: {no: 0.40, yes: 0.60}
      - when: {employment: self-employed, credit_score: 580-649}
        then: {no: 0.50, yes: 0.50}
      - when: {employment: self-employed, credit_score: 650-719}
        then: {no: 0.62, yes: 0.38}
      - when: {employment: self-employed, credit_score: 720+}
        then: {no: 0.73, yes: 0.27}
      # Milltown's largest employer is closing.
      - when: {employment: salaried, city: Milltown, income: <45000, amount: 15000+, credit_score: <580}
        then: {no: 0.12, yes: 0.88}
      - when: {employment: salaried, city: Milltown, income: <45000, amount: 15000+, credit_score: 580-649}
        then: {no: 0.23, yes: 0.77}
      - when: {employment: salaried, city: Milltown, income: <45000, amount: 15000+, credit_score: 650-719}
        then: {no: 0.40, yes: 0.60}
      - when: {employment: salaried, city: Milltown, income: <45000, amount: 15000+, credit_score: 720+}
        then: {no: 0.60, yes: 0.40}
      - when: {employment: salaried, city: Milltown, credit_score: <580}
        then: {no: 0.35, yes: 0.65}
      - when: {employment: salaried, city: Milltown, credit_score: 580-649}
        then: {no: 0.55, yes: 0.45}
      - when: {employment: salaried, city: Milltown, credit_score: 650-719}
        then: {no: 0.73, yes: 0.27}
      - when: {employment: salaried, city: Milltown, credit_score: 720+}
        then: {no: 0.86, yes: 0.14}
      # Everyone else: by score, and by whether the loan is large for the income.
      - when: {employment: unemployed, income: <45000, amount: 15000+, credit_score: <580}
        then: {no: 0.10, yes: 0.90}
      - when: {employment: unemployed, income: <45000, amount: 15000+, credit_score: 580-649}
        then: {no: 0.23, yes: 0.77}
      - when: {employment: unemployed, income: <45000, amount: 15000+, credit_score: 650-719}
        then: {no: 0.45, yes: 0.55}
      - when: {employment: unemployed, income: <45000, amount: 15000+, credit_score: 720+}
        then: {no: 0.65, yes: 0.35}
      - when: {employment: unemployed, credit_score: <580}
        then: {no: 0.35, yes: 0.65}
      - when: {employment: unemployed, credit_score: 580-649}
        then: {no: 0.60, yes: 0.40}
      - when: {employment: unemployed, credit_score: 650-719}
        then: {no: 0.80, yes: 0.20}
      - when: {employment: unemployed, credit_score: 720+}
        then: {no: 0.90, yes: 0.10}
      - when: {income: <45000, amount: 15000+, credit_score: <580}
        then: {no: 0.25, yes: 0.75}
      - when: {income: <45000, amount: 15000+, credit_score: 580-649}
        then: {no: 0.55, yes: 0.45}
      - when: {income: <45000, amount: 15000+, credit_score: 650-719}
        then: {no: 0.82, yes: 0.18}
      - when: {income: <45000, amount: 15000+, credit_score: 720+}
        then: {no: 0.94, yes: 0.06}
      - when: {credit_score: <580}
        then: {no: 0.67, yes: 0.33}
      - when: {credit_score: 580-649}
        then: {no: 0.88, yes: 0.12}
      - when: {credit_score: 650-719}
        then: {no: 0.96, yes: 0.04}
      - when: {credit_score: 720+}
        then: {no: 0.99, yes: 0.01}

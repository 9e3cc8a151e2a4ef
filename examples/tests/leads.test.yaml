workflow: ../connected/leads.yaml
name: drops a duplicate, groups by region, and sets an unknown company aside
input: {from: sales@example.com, attachments: []}
stand_ins:
  sheet:
    output:
      - {name: Ann, email: ann@bakery.example, title: Head of HR}
      - {name: Ann Lee, email: ANN@bakery.example, title: ""}
      - {name: Bo, email: bo@unknown.example, title: Intern}
tools:
  find_company:
    - {when: {domain: bakery.example}, output: {region: North, industry: Food, employees: 80}}
    - {error: {code: http_error, status: 404}, retryable: false}
replies:
  - {when: Head of HR, text: '{"grade": "hot"}'}
expect:
  steps:
    by_region:
      output: {North: [{$contains: {name: Ann, grade: hot}}], To check: [{$contains: {name: Bo}}]}
    mail: {output: {$contains: {text: "2 different leads, from 3 rows."}}}

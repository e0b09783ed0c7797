      * The benchmarks' record: 300 bytes, 12 columns.
       01  ACCOUNT.
           05  ACCOUNT-ID              PIC 9(11).
           05  HOLDER                  PIC X(50).
           05  STREET                  PIC X(60).
           05  TOWN                    PIC X(30).
           05  PRODUCT                 PIC X(15).
           05  REMARK                  PIC X(80).
           05  BALANCE                 PIC S9(10)V99 COMP-3.
           05  CREDIT-LIMIT            PIC S9(10)V99 COMP-3.
           05  CYCLE-CREDIT            PIC S9(10)V99.
           05  CYCLE-DEBIT             PIC S9(10)V99.
           05  OPENED                  PIC 9(8).
           05  EXPIRES                 PIC 9(8).

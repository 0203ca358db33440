C     Fixed form, implicit types, a common block and loops that share their end.
      PROGRAM LEGACY
      PARAMETER (N = 60)
      COMMON /MESH/ ALPHAMATRIX(N, N), BETAMATRIX(N, N)
      BIGGESTSEEN = 0.
      DO 10 J = 1, N
      DO 10 I = 1, N
         BETAMATRIX(I, J) = I + J
         IF (I .EQ. J) GO TO 10
         ALPHAMATRIX(I, J) = BETAMATRIX(I, J)
     &      * 2.
         BIGGESTSEEN = AMAX1(BIGGESTSEEN, ALPHAMATRIX(I, J))
   10 CONTINUE
      PRINT *, BIGGESTSEEN, ALPHAMATRIX(3, 4)
      END

-- Expires leases and deletes expired fields. The hash field `upkeep` stores a lower
-- bound of the next lease expiry, the number of fields that the next sweep must
-- examine, and the sweep's HSCAN cursor.
local nextLeaseExpiry, sweepBacklog, cursor = MAX_AMOUNT, 0, '0'

-- writeList runs command on key with a list of any length, and returns any error.
-- Redis can reject only a script's first write, so a full or read-only server is
-- left unchanged.
local function writeList(command, key, list)
  for from = 1, #list, 4000 do
    local reply = redis.pcall(command, key, unpack(list, from, #list < from + 4000 and #list or from + 3999))
    if type(reply) == 'table' then return reply end
  end
end

-- sweepFields deletes the expired fields in the next HSCAN page. Each field that is
-- left to expire adds 2 to sweepBacklog. If most of the page had expired, the next
-- write sweeps again.
local function sweepFields()
  local page = call('HSCAN', STATE, cursor, 'COUNT', math.max(sweepBacklog, MIN_SWEEP_FIELDS))
  local byte, entries = string.byte, page[2]
  local expiredFields = {''} -- never empty: a delete lets a full server save the cursor
  for i = 1, #entries, 2 do
    local kind = byte(entries[i])
    if (kind == 99 or kind == 104 or kind == 109) and unpackStruct('<d', entries[i + 1]) <= now then -- c, h or m
      expiredFields[#expiredFields + 1] = entries[i]
    end
  end
  cursor, sweepBacklog = page[1], #expiredFields > #entries / 3 and MIN_SWEEP_FIELDS or 0
  writeList('HDEL', STATE, expiredFields)
  writeList('HSET', STATE, {'upkeep', pack(UPKEEP_FORMAT, nextLeaseExpiry, sweepBacklog, cursor)})
end

-- expireLeases counts the holds with expired leases as spent, and returns any error.
local function expireLeases()
  local expiredIDs, meters, changes = call('ZRANGEBYSCORE', LEASES, '-inf', now), {}, {}
  for _, id in ipairs(expiredIDs) do
    local record, offset = call('HGET', STATE, id) or '', 17
    while offset <= #record do
      local field, expires, span, held
      field, expires, span, held, offset = unpackStruct('<Ic0ddd', record, offset)
      meters[field] = meters[field] or decodeMeter(call('HGET', STATE, field))
      chargeMeter(meters[field], unpackStruct('<d', record, 9), expires, span, held, -held, 0)
    end
    if offset > 17 then
      changes[#changes + 1] = id
      changes[#changes + 1] = sub(record, 1, 16)
      sweepBacklog = sweepBacklog + 2
    end
  end
  for field, m in pairs(meters) do
    changes[#changes + 1] = field
    changes[#changes + 1] = encodeMeter(m)
  end
  if changes[1] then
    changes[#changes + 1] = 'upkeep'
    changes[#changes + 1] = pack(UPKEEP_FORMAT, nextLeaseExpiry, sweepBacklog, cursor)
  end
  local err = writeList('HSET', STATE, changes) or writeList('ZREM', LEASES, expiredIDs)
  if not err then nextLeaseExpiry = tonumber(call('ZRANGE', LEASES, 0, 0, 'WITHSCORES')[2]) or MAX_AMOUNT end
  return err
end

-- handleWriteError returns err. After an OOM error it sweeps first, to free memory.
local function handleWriteError(err)
  if string.find(err.err, 'OOM', 1, true) then sweepFields() end
  return err
end

